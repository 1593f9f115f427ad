<?php

declare(strict_types=1);

namespace Tenon;

use Tenon\Http\UploadedFile;

/** $_FILES, and the temporary files that it names. */
final class Uploads
{
    private const FIELDS = ['name', 'full_path', 'type', 'tmp_name', 'error', 'size'];

    /** @var array<string, true> */
    private static array $paths = [];

    /**
     * @param array<string, mixed> $files a form's, nested as their names are
     * @return array<string, array<string, mixed>> in PHP's layout, where the nesting is below each field
     */
    public static function store(array $files): array
    {
        array_walk_recursive($files, static function (mixed &$file): void {
            $file = self::describe($file);
        });
        return array_map(static function (mixed $node): array {
            $columns = array_map(static fn (string $field): mixed => self::column($node, $field), self::FIELDS);
            return array_combine(self::FIELDS, $columns);
        }, $files);
    }

    public static function has(string $path): bool
    {
        return isset(self::$paths[$path]) && is_file($path);
    }

    /** Deletes the temporary files that the function has not moved. */
    public static function clear(): void
    {
        foreach (array_keys(self::$paths) as $path) {
            @unlink($path);
        }
        self::$paths = [];
    }

    private static function describe(UploadedFile $file): object
    {
        [$path, $error] = ['', $file->getError()];
        if ($error === UPLOAD_ERR_OK) {
            $path = (string) @tempnam(sys_get_temp_dir(), 'php');
            self::$paths[$path] = true;
            if ($path === '' || @file_put_contents($path, (string) $file->getStream()) === false) {
                [$path, $error] = ['', UPLOAD_ERR_CANT_WRITE];
            }
            $file->getStream()->rewind();
        }
        $name = $file->getClientFilename();
        return (object) array_combine(self::FIELDS, [
            preg_replace('~.*[/\\\\]~s', '', $name),
            $name,
            $file->getClientMediaType() ?? '',
            $path,
            $error,
            $file->getSize(),
        ]);
    }

    private static function column(mixed $node, string $field): mixed
    {
        if (!is_array($node)) {
            return $node->$field;
        }
        return array_map(static fn (mixed $child): mixed => self::column($child, $field), $node);
    }
}
