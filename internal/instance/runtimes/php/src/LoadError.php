<?php

declare(strict_types=1);

namespace Tenon;

/** An error that is reported by its message alone, without a trace. */
final class LoadError extends \Exception
{
    private const MAX_LISTED = 30;

    /** @param int $line 0 if it is not known */
    public static function at(string $message, string $file, int $line = 0): self
    {
        return new self("$message\n  at $file" . ($line > 0 ? ":$line" : ''));
    }

    /** @param list<string> $found */
    public static function listing(string $message, array $found): self
    {
        usort($found, static fn (string $a, string $b): int =>
            substr_count($a, '/') <=> substr_count($b, '/') ?: strcmp($a, $b));
        $more = count($found) > self::MAX_LISTED ? ' and ' . (count($found) - self::MAX_LISTED) . ' more' : '';
        return new self("$message: " . (implode(', ', array_slice($found, 0, self::MAX_LISTED)) ?: 'nothing') . $more);
    }

    /** Returns any error's message and location, with only the function's own frames. */
    public static function describe(\Throwable $error): string
    {
        if ($error instanceof self) {
            return $error->getMessage();
        }
        $lines = [$error::class . ': ' . $error->getMessage()];
        foreach ([['file' => $error->getFile(), 'line' => $error->getLine()], ...$error->getTrace()] as $frame) {
            if (isset($frame['file']) && !str_starts_with($frame['file'], dirname(__DIR__) . '/')) {
                $lines[] = "  at {$frame['file']}:{$frame['line']}";
            }
        }
        $cause = $error->getPrevious();
        return implode("\n", $lines) . ($cause === null ? '' : "\nCaused by " . self::describe($cause));
    }
}
