<?php

declare(strict_types=1);

namespace Tenon;

/**
 * Fills OPcache's file cache. PHP keeps what a compiled file declares, and cannot go on after a fatal error such as
 * a name that is declared twice. So the files are compiled in batches, each in a process of its own.
 */
final class Compiler
{
    /** The first argument of a process that compiles a batch. The others are the files. */
    public const BATCH = '--batch';

    private const BATCH_SIZE = 200;
    private const MAX_FILES = 10000;
    private const MAX_SOURCE = 4 << 20;
    /** A compiled file takes up to about this many times its source, and a block of the disk. */
    private const GROWTH = 5;
    private const BLOCK = 4096;
    private const SETTINGS = [
        'opcache.enable_cli', 'opcache.file_cache_only', 'opcache.file_cache', 'opcache.optimization_level',
        'opcache.file_update_protection', 'memory_limit', 'disable_functions',
    ];

    /** What is left when the seconds of CPU or the bytes run out stays uncompiled. */
    public static function package(string $root, int $seconds, int $bytes): void
    {
        $files = [];
        foreach (self::sources($root) as $path) {
            $bytes -= self::GROWTH * filesize($path) + self::BLOCK;
            if ($bytes < 0 || count($files) === self::MAX_FILES) {
                break;
            }
            $files[] = $path;
        }
        for ($next = 0; $next < count($files) && self::secondsSpent() < $seconds;) {
            // A file that fails as the first of its batch has an error of its own, which including it reports.
            $next += max(1, self::inNewProcess(array_slice($files, $next, self::BATCH_SIZE)));
        }
    }

    /**
     * Compiles files up to the first that fails, and returns how many it has compiled.
     *
     * @param list<string> $files
     */
    public static function batch(array $files): int
    {
        error_reporting(0);
        foreach ($files as $done => $file) {
            try {
                if (!opcache_compile_file($file)) {
                    return $done;
                }
            } catch (\CompileError) {
                return $done;
            }
        }
        return count($files);
    }

    /** @param list<string> $files */
    private static function inNewProcess(array $files): int
    {
        $command = [PHP_BINARY];
        foreach (self::SETTINGS as $setting) {
            array_push($command, '-d', "$setting=\"" . ini_get($setting) . '"');
        }
        array_push($command, dirname(__DIR__) . '/compile.php', self::BATCH, ...$files);
        $process = proc_open($command, [1 => ['pipe', 'w']], $pipes);
        $done = (int) stream_get_contents($pipes[1]);
        proc_close($process);
        return $done;
    }

    private static function secondsSpent(): int
    {
        $children = getrusage(1);
        return $children['ru_utime.tv_sec'] + $children['ru_stime.tv_sec'];
    }

    /** @return \Generator<string> the shallowest first, which are the likeliest to be included */
    private static function sources(string $root): \Generator
    {
        for ($directories = [$root], $next = 0; $next < count($directories); $next++) {
            foreach (new \FilesystemIterator($directories[$next]) as $path => $entry) {
                if ($entry->isLink()) {
                    continue;
                }
                if ($entry->isDir() && strtolower($entry->getFilename()) !== 'tests') {
                    $directories[] = $path;
                } elseif ($entry->getExtension() === 'php' && $entry->getSize() <= self::MAX_SOURCE) {
                    yield $path;
                }
            }
        }
    }
}
