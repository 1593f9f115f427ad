<?php

// phpcs:disable PSR1.Methods.CamelCapsMethodName -- PHP prescribes the names of a wrapper's methods.

declare(strict_types=1);

namespace Tenon;

/**
 * Makes php://input the request's body, which on the command line it is not.
 * A wrapper takes a whole scheme, so this one passes every other php:// stream on to PHP's own.
 */
final class InputWrapper
{
    private static string $body = '';

    /** @var ?resource set by PHP */
    public mixed $context = null;
    /** @var resource */
    private mixed $stream;

    /** The wrapper is registered only while there is a body. */
    public static function provide(string $body): void
    {
        if ($body !== '' && self::$body === '') {
            self::register();
        } elseif ($body === '' && self::$body !== '') {
            self::restore();
        }
        self::$body = $body;
    }

    private static function register(): void
    {
        stream_wrapper_unregister('php');
        stream_wrapper_register('php', self::class);
    }

    private static function restore(): void
    {
        stream_wrapper_unregister('php'); // Only this frees what registering took, from PHP 8.2 on.
        stream_wrapper_restore('php');
    }

    public function stream_open(string $path, string $mode): bool
    {
        $isInput = strcasecmp($path, 'php://input') === 0;
        self::restore();
        try {
            $this->stream = $isInput ? fopen('php://memory', 'r+') : @fopen($path, $mode);
        } finally {
            self::register();
        }
        if ($isInput) {
            fwrite($this->stream, self::$body);
            rewind($this->stream);
        }
        return $this->stream !== false;
    }

    public function stream_read(int $count): string|false
    {
        return fread($this->stream, $count);
    }

    public function stream_write(string $data): int
    {
        return (int) fwrite($this->stream, $data);
    }

    public function stream_eof(): bool
    {
        return feof($this->stream);
    }

    public function stream_seek(int $offset, int $whence): bool
    {
        return fseek($this->stream, $offset, $whence) === 0;
    }

    public function stream_tell(): int
    {
        return (int) ftell($this->stream);
    }

    public function stream_truncate(int $size): bool
    {
        return ftruncate($this->stream, $size);
    }

    public function stream_flush(): bool
    {
        return fflush($this->stream);
    }

    /** @return array<int|string, int>|false */
    public function stream_stat(): array|false
    {
        return fstat($this->stream);
    }

    public function stream_lock(int $operation): bool
    {
        return $operation === 0 || flock($this->stream, $operation); // 0 asks whether locks work
    }

    public function stream_set_option(int $option, int $value): bool
    {
        return $option === STREAM_OPTION_BLOCKING && stream_set_blocking($this->stream, $value !== 0);
    }

    /** @return resource */
    public function stream_cast(): mixed
    {
        return $this->stream;
    }

    /** As with PHP's own, no name of this scheme is a file. */
    public function url_stat(): bool
    {
        return false;
    }
}
