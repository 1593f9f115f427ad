<?php

declare(strict_types=1);

namespace Tenon\Http;

use Psr\Http\Message\StreamInterface;
use Psr\Http\Message\UploadedFileInterface;

/** A file of a multipart form. */
final class UploadedFile implements UploadedFileInterface
{
    public function __construct(
        private readonly Stream $content,
        private readonly string $name,
        private readonly ?string $type,
    ) {
    }

    public function getStream(): StreamInterface
    {
        return $this->content;
    }

    public function moveTo(mixed $targetPath): void
    {
        if (file_put_contents($targetPath, (string) $this->content) === false) {
            throw new \RuntimeException("cannot write $targetPath");
        }
    }

    public function getSize(): int
    {
        return $this->content->getSize();
    }

    public function getError(): int
    {
        return $this->name === '' && $this->getSize() === 0 ? UPLOAD_ERR_NO_FILE : UPLOAD_ERR_OK;
    }

    public function getClientFilename(): string
    {
        return $this->name;
    }

    public function getClientMediaType(): ?string
    {
        return $this->type;
    }
}
