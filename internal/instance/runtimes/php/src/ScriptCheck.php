<?php

declare(strict_types=1);

namespace Tenon;

/** Finds at the load what would fail every call of a script, which runs only when it is called. */
final class ScriptCheck
{
    private const MAX_FILES = 50;

    /** @var array<string, true> */
    private array $seen = [];

    public static function run(string $file, Source $source): void
    {
        self::compile($file);
        (new self())->requiredFiles($file, $source);
    }

    /** The parser lets some errors pass. A compile in this process would declare the script's functions. */
    private static function compile(string $file): void
    {
        $settings = ['display_errors=1', 'html_errors=0', 'short_open_tag=' . (int) ini_get('short_open_tag')];
        $command = [PHP_BINARY, '-n', ...array_map(static fn (string $s): string => "-d$s", $settings), '-l', $file];
        $process = @proc_open($command, [1 => ['pipe', 'w'], 2 => ['redirect', 1]], $pipes);
        if ($process === false) {
            return;
        }
        $printed = stream_get_contents($pipes[1]);
        proc_close($process);
        if (preg_match('/^(\w+ error: .*) in (.*) on line (\d+)$/m', $printed, $found)) {
            throw LoadError::at($found[1], $found[2], (int) $found[3]);
        }
    }

    /** Parses the files that a file is sure to require, and those that they require. */
    private function requiredFiles(string $file, Source $source): void
    {
        foreach (Requires::in($source->tokens, $file) as [$path, $line]) {
            $found = stream_resolve_include_path($path) ?: realpath(dirname($file) . "/$path");
            if ($found === false) {
                throw LoadError::at("the required file '$path' is not in the archive", $file, $line);
            }
            $skip = isset($this->seen[$found]) || str_contains($found, '/vendor/') || !is_file($found);
            if (!$skip && count($this->seen) < self::MAX_FILES) {
                $this->seen[$found] = true;
                $this->requiredFiles($found, new Source($found));
            }
        }
    }
}
