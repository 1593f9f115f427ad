<?php

// Parses the files in ../tools/files.json, and writes what it finds to ../out/findings.json.

declare(strict_types=1);

// Returns the names of the functions outside classes, going by the text.
$functionsIn = static function (string $source): array {
    $commentsAndStrings = '~"(?:\\\\.|[^"\\\\])*+"|\'(?:\\\\.|[^\'\\\\])*+\'|(?://|#(?!\[))[^\n]*|/\*.*?\*/~s';
    $declaration = '~(?<!public |private |protected |static )\bfunction\s+&?\s*([\w\x80-\xff]+)\s*\(~i';
    preg_match_all($declaration, preg_replace($commentsAndStrings, '', $source) ?? $source, $found);
    return array_map('strtolower', $found[1]);
};

/** @return array{error?: string, names?: list<string>} */
$check = static function (string $file) use ($functionsIn): array {
    // Some errors of the compiler cannot be caught, so each file has a process of its own.
    $settings = ['-n', '-d', 'display_errors=1', '-d', 'error_reporting=E_ERROR|E_PARSE|E_COMPILE_ERROR'];
    $process = proc_open([PHP_BINARY, ...$settings, '-l', "./$file"], [1 => ['pipe', 'w'], ['redirect', 1]], $pipes);
    $output = trim(stream_get_contents($pipes[1]));
    if (proc_close($process) === 0) {
        return ['names' => $functionsIn(file_get_contents("./$file"))];
    }
    $placed = preg_match('~^(.*) in \./' . preg_quote($file, '~') . ' on line (\d+)~s', $output, $match);
    return ['error' => $placed ? "$file:$match[2]: $match[1]" : "$file: $output"];
};

$files = json_decode(file_get_contents('../tools/files.json'));
file_put_contents('../out/findings.json', json_encode(array_map($check, $files), JSON_INVALID_UTF8_SUBSTITUTE));
