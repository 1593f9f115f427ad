<?php

declare(strict_types=1);

namespace Tenon;

/** What a PHP file's tokens show about it, without running it. */
final class Source
{
    private const DECLARATIONS = [
        T_FUNCTION, T_CLASS, T_INTERFACE, T_TRAIT, T_ENUM, T_ABSTRACT, T_FINAL, T_READONLY, T_ATTRIBUTE, T_CONST,
    ];
    private const INCLUDES = [T_REQUIRE, T_REQUIRE_ONCE, T_INCLUDE, T_INCLUDE_ONCE];
    private const PREAMBLE = [T_NAMESPACE, T_USE, T_DECLARE, T_CLOSE_TAG, ';', '}'];

    /** @var list<string> The functions outside classes, in lower case and without their namespace. */
    public array $functions = [];
    /** Whether the file does more than declare and include. */
    public bool $acts = false;
    /** Whether the file can run twice in one process: it declares nothing, includes nothing and never exits. */
    public bool $repeatable = true;
    /** @var list<\PhpToken> those that are not ignorable */
    public readonly array $tokens;

    public function __construct(string $file)
    {
        $text = file_get_contents($file);
        if (!str_contains($text, '<?') && preg_match('/^function\s+\w+\s*\(/m', $text) && ltrim($text)[0] !== '<') {
            throw LoadError::at(basename($file) . ' holds no PHP code; begin it with <?php', $file, 1);
        }
        try {
            $tokens = \PhpToken::tokenize($text, TOKEN_PARSE);
        } catch (\CompileError $error) {
            throw LoadError::at($error::class . ": {$error->getMessage()}", $file, $error->getLine());
        }
        $this->tokens = array_values(array_filter(
            $tokens,
            static fn (\PhpToken $token): bool => !$token->isIgnorable() && trim($token->text) !== '',
        ));
        $this->scan($this->tokens);
    }

    /** Reports whether the file defines functions, and as a script would do nothing. */
    public function onlyDefines(): bool
    {
        $includes = array_filter($this->tokens, static fn (\PhpToken $token): bool => $token->is(self::INCLUDES));
        return $this->functions !== [] && !$this->acts && $includes === [];
    }

    /** @param list<\PhpToken> $tokens */
    private function scan(array $tokens): void
    {
        $depth = 0;
        $statement = null; // The first token of the statement at the top level.
        foreach ($tokens as $i => $token) {
            $statement ??= $token;
            if (!$statement->is([...self::DECLARATIONS, ...self::INCLUDES, ...self::PREAMBLE])) {
                $this->acts = true;
            }
            $name = $token->is(T_FUNCTION) ? $tokens[$i + ($tokens[$i + 1]->is('&') ? 2 : 1)] : null;
            if ($name?->is(T_STRING) && $depth === 0 && !$statement->is(T_USE)) {
                $this->functions[] = strtolower($name->text);
            }
            $this->repeatable = $this->repeatable && !self::lasts($token);
            // A namespace's braces count for nothing, so what is in them stays at the top level.
            if ($token->is([ord('{'), T_CURLY_OPEN, T_DOLLAR_OPEN_CURLY_BRACES]) && !$statement->is(T_NAMESPACE)) {
                $depth++;
            } elseif ($token->is(ord('}'))) {
                $depth = max(0, $depth - 1);
            }
            if ($depth === 0 && $token->is([ord(';'), ord('{'), ord('}'), T_CLOSE_TAG])) {
                $statement = null;
            }
        }
    }

    /** Reports whether a token does what the process cannot undo. Even a closure leaks at each compile. */
    private static function lasts(\PhpToken $token): bool
    {
        return $token->is([...self::DECLARATIONS, ...self::INCLUDES, T_FN, T_EXIT, T_EVAL, T_GLOBAL])
            || $token->is(['define', '\define', 'register_shutdown_function', 'spl_autoload_register']);
    }
}
