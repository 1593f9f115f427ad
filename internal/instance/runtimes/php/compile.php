<?php

// Compiles a package's files into OPcache's file cache, without running them.
//
// The arguments are the package's directory, and the most seconds of CPU and bytes to spend. What is left when either
// runs out stays uncompiled. The result goes to opcache.file_cache.

declare(strict_types=1);

namespace Tenon;

const MAX_SOURCE = 4 << 20;
const MAX_FILES = 10000;
// A compiled file stays in memory, and takes about this many times its source there and on the disk.
const GROWTH = 5;
const BLOCK = 4096;

/** @return \Generator<string> the shallowest first, which are the likeliest to be included */
$sources = static function (string $root): \Generator {
    for ($directories = [$root], $next = 0; $next < count($directories); $next++) {
        foreach (new \FilesystemIterator($directories[$next]) as $path => $entry) {
            if ($entry->isLink()) {
                continue;
            }
            if ($entry->isDir() && strtolower($entry->getFilename()) !== 'tests') {
                $directories[] = $path;
            } elseif ($entry->isFile() && $entry->getExtension() === 'php' && $entry->getSize() <= MAX_SOURCE) {
                yield $path;
            }
        }
    }
};

if (!function_exists('opcache_compile_file')) {
    exit(0);
}
[, $root, $seconds, $size] = $argv;
$files = 0;
$written = 0;
foreach ($sources(realpath($root)) as $path) {
    if (getrusage()['ru_utime.tv_sec'] >= (int) $seconds || $written > (int) $size || ++$files > MAX_FILES) {
        break;
    }
    try {
        @opcache_compile_file($path);
    } catch (\CompileError) {
        continue; // Including the file reports the error.
    }
    $written += GROWTH * filesize($path) + BLOCK;
}
