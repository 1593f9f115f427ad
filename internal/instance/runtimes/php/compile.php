<?php

// Compiles a package's files into opcache.file_cache, without running them.
//
// The arguments are the package's directory, and the most seconds of CPU and bytes to spend.

declare(strict_types=1);

namespace Tenon;

require __DIR__ . '/src/Compiler.php';

if ($argv[1] === Compiler::BATCH) {
    echo Compiler::batch(array_slice($argv, 2));
} elseif (function_exists('opcache_compile_file')) {
    Compiler::package(realpath($argv[1]), (int) $argv[2], (int) $argv[3]);
}
