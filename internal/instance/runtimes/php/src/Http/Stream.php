<?php

declare(strict_types=1);

namespace Tenon\Http;

use Psr\Http\Message\StreamInterface;

/** A body in memory. */
final class Stream implements StreamInterface
{
    private int $position = 0;

    public function __construct(private string $data)
    {
    }

    public function __toString(): string
    {
        return $this->data;
    }

    public function close(): void
    {
        [$this->data, $this->position] = ['', 0];
    }

    /** @return resource */
    public function detach(): mixed
    {
        $resource = fopen('php://memory', 'r+');
        fwrite($resource, $this->data);
        fseek($resource, $this->position);
        $this->close();
        return $resource;
    }

    public function getSize(): int
    {
        return strlen($this->data);
    }

    public function tell(): int
    {
        return $this->position;
    }

    public function eof(): bool
    {
        return $this->position >= strlen($this->data);
    }

    public function isSeekable(): bool
    {
        return true;
    }

    public function isWritable(): bool
    {
        return true;
    }

    public function isReadable(): bool
    {
        return true;
    }

    public function seek(mixed $offset, mixed $whence = SEEK_SET): void
    {
        $position = $offset + [SEEK_SET => 0, SEEK_CUR => $this->position, SEEK_END => strlen($this->data)][$whence];
        if ($position < 0 || $position > strlen($this->data)) {
            throw new \RuntimeException("cannot seek to $position in a body of {$this->getSize()} bytes");
        }
        $this->position = $position;
    }

    public function rewind(): void
    {
        $this->position = 0;
    }

    public function write(mixed $string): int
    {
        $string = (string) $string;
        if ($this->eof()) {
            $this->data .= $string;
        } else {
            $this->data = substr_replace($this->data, $string, $this->position, strlen($string));
        }
        $this->position += strlen($string);
        return strlen($string);
    }

    public function read(mixed $length): string
    {
        $part = substr($this->data, $this->position, $length);
        $this->position += strlen($part);
        return $part;
    }

    public function getContents(): string
    {
        return $this->read(strlen($this->data));
    }

    public function getMetadata(mixed $key = null): ?array
    {
        return $key === null ? [] : null;
    }
}
