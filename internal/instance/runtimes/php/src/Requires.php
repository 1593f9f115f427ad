<?php

declare(strict_types=1);

namespace Tenon;

/** Reads from a file's tokens which other files it is sure to require. */
final class Requires
{
    /** After one of these, a statement may not be reached, or a path may lead elsewhere. */
    private const DOUBTS = [T_EXIT, T_RETURN, T_GOTO, T_IF, T_WHILE, T_FOR, T_FOREACH, T_SWITCH, T_STRING];
    private const HARMLESS = [T_NAMESPACE, T_USE, T_DECLARE, T_OPEN_TAG, T_INLINE_HTML];

    /**
     * Only the top of a file counts, up to the first statement that may call a function or branch.
     *
     * @param list<\PhpToken> $tokens those that are not ignorable
     * @return list<array{string, int}> each path, and the line that requires it
     */
    public static function in(array $tokens, string $file): array
    {
        $found = $statement = [];
        foreach ($tokens as $token) {
            if (!$token->is([ord(';'), T_CLOSE_TAG])) {
                $statement[] = $token;
                continue;
            }
            $first = $statement[0] ?? $token;
            $path = $first->is([T_REQUIRE, T_REQUIRE_ONCE]) ? self::path($statement, $file) : null;
            if ($path !== null) {
                $found[] = [$path, $first->line];
            } elseif (!$first->is(self::HARMLESS) && self::doubts($statement)) {
                break;
            }
            $statement = [];
        }
        return $found;
    }

    /** @param list<\PhpToken> $statement */
    private static function doubts(array $statement): bool
    {
        return array_filter($statement, static fn (\PhpToken $token): bool => $token->is(self::DOUBTS)) !== [];
    }

    /**
     * Returns the path in `require 'a.php'` or `require __DIR__ . '/a.php'`, and null for any other form.
     *
     * @param list<\PhpToken> $statement
     */
    private static function path(array $statement, string $file): ?string
    {
        $argument = trim(implode('', array_column(array_slice($statement, 1), 'text')), '()');
        if (!preg_match('~^(__DIR__\.)?([\'"])([\w./ -]+)\2$~D', $argument, $parts)) {
            return null;
        }
        if ($parts[1] !== '') {
            return dirname($file) . $parts[3];
        }
        return str_starts_with($parts[3], '/') ? null : $parts[3];
    }
}
