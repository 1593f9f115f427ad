<?php

declare(strict_types=1);

namespace Tenon;

/** An answer that is ready to be sent. */
final class Reply
{
    private const FRAMING = ['content-length', 'transfer-encoding', 'connection'];

    /**
     * @param list<array{string, string}> $headers
     * @param string|\Iterator<string> $body
     */
    public function __construct(
        public readonly int $status,
        public readonly array $headers,
        public readonly string|\Iterator $body,
    ) {
        if ($status < 200 || $status > 999) {
            throw new \ValueError("$status is not a status that a function can answer with");
        }
        foreach ($headers as [$name, $value]) {
            if (!preg_match('/^[\w!#$%&\'*+.^`|~-]+$/D', $name) || preg_match('/[\0-\x08\n-\x1f\x7f]/', $value)) {
                throw new \ValueError('a response header has an invalid name, or holds a line break');
            }
        }
    }

    public static function failure(): self
    {
        return new self(500, [['Content-Type', 'text/plain']], 'Internal server error');
    }

    public function hasBody(): bool
    {
        return $this->status !== 204 && $this->status !== 304;
    }

    public function head(bool $last): string
    {
        $head = "HTTP/1.1 $this->status Status\r\n" . ($last ? "Connection: close\r\n" : '');
        foreach ($this->headers as [$name, $value]) {
            $head .= in_array(strtolower($name), self::FRAMING, true) ? '' : "$name: $value\r\n";
        }
        if (is_string($this->body) && $this->body !== '' && stripos($head, "\ncontent-type:") === false) {
            $head .= 'Content-Type: ' . self::typeOf($this->body) . "\r\n";
        }
        return $head . match (true) {
            !$this->hasBody() => "\r\n",
            is_string($this->body) => 'Content-Length: ' . strlen($this->body) . "\r\n\r\n",
            default => "Transfer-Encoding: chunked\r\n\r\n",
        };
    }

    private static function typeOf(string $body): string
    {
        return match (true) {
            str_contains($body, "\0"), !preg_match('//u', $body) => 'application/octet-stream',
            preg_match('/\A\s*<[!a-z]/i', $body) === 1 => 'text/html; charset=utf-8',
            default => 'text/plain; charset=utf-8',
        };
    }
}
