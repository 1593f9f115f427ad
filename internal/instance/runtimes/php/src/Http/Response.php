<?php

declare(strict_types=1);

namespace Tenon\Http;

use Psr\Http\Message\ResponseInterface;

/** The response that a handler writes to, or changes and returns. */
final class Response implements ResponseInterface
{
    use Message;

    private int $status = 200;
    private string $reason = 'OK';

    public function __construct()
    {
        $this->body = new Stream('');
    }

    public function getStatusCode(): int
    {
        return $this->status;
    }

    public function withStatus(mixed $code, mixed $reasonPhrase = ''): static
    {
        return $this->with('status', (int) $code)->with('reason', $reasonPhrase);
    }

    public function getReasonPhrase(): string
    {
        return $this->reason;
    }

    /** @return array<string, array{string, list<string>}> */
    private function headers(): array
    {
        return $this->headers ?? [];
    }
}
