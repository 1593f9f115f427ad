<?php

declare(strict_types=1);

namespace Tenon;

/** HTTP/1.1 on one socket. Each method is a generator, which yields a Wait where it would block. */
final class Connection
{
    private const CHUNK = 1 << 16;

    private string $buffer = '';

    /** @param resource $socket */
    public function __construct(private readonly mixed $socket)
    {
        stream_set_blocking($socket, false);
        stream_set_read_buffer($socket, 0);
    }

    /** @return \Generator<int, Wait, null, Call> */
    public function receive(): \Generator
    {
        $lines = explode("\r\n", yield from $this->until("\r\n\r\n"));
        [$method, $target] = explode(' ', array_shift($lines));
        $headers = [];
        foreach ($lines as $line) {
            [$name, $value] = explode(':', $line, 2);
            $headers[$name][] = trim($value, " \t");
        }
        $framing = array_change_key_case($headers);
        $body = '';
        if (isset($framing['transfer-encoding'])) {
            while ($size = intval(yield from $this->until("\r\n"), 16)) {
                yield from $this->append($body, $size);
                yield from $this->until("\r\n");
            }
            do {
                $trailer = yield from $this->until("\r\n");
            } while ($trailer !== '');
        } else {
            yield from $this->append($body, (int) ($framing['content-length'][0] ?? 0));
        }
        return new Call($method, $target, $headers, $body);
    }

    /** @return \Generator<Wait> */
    public function send(Reply $reply, bool $withBody, bool $last): \Generator
    {
        [$head, $body] = [$reply->head($last), $withBody && $reply->hasBody() ? $reply->body : ''];
        if (is_string($body)) {
            yield from $this->write($head . substr($body, 0, self::CHUNK));
            yield from $this->write($body, self::CHUNK);
            return;
        }
        yield from $this->write($head);
        for (; $body->valid(); $body->next()) {
            $part = (string) $body->current();
            yield from $this->write($part === '' ? '' : dechex(strlen($part)) . "\r\n$part\r\n");
            yield Wait::Writable; // Other calls can run between the parts.
        }
        yield from $this->write("0\r\n\r\n");
    }

    /** @return \Generator<int, Wait, null, string> */
    private function until(string $end): \Generator
    {
        while (!str_contains($this->buffer, $end)) {
            yield from $this->fill();
        }
        [$text, $this->buffer] = explode($end, $this->buffer, 2);
        return $text;
    }

    /** @return \Generator<Wait> */
    private function append(string &$body, int $size): \Generator
    {
        while ($size > strlen($this->buffer)) {
            $size -= strlen($this->buffer);
            $body .= $this->buffer;
            $this->buffer = '';
            yield from $this->fill();
        }
        $body .= substr($this->buffer, 0, $size);
        $this->buffer = substr($this->buffer, $size);
    }

    /** @return \Generator<Wait> */
    private function fill(): \Generator
    {
        while (($data = @fread($this->socket, self::CHUNK)) === '' && !feof($this->socket)) {
            yield Wait::Readable;
        }
        $this->buffer .= $data === '' || $data === false ? throw new HungUp() : $data;
    }

    /** @return \Generator<Wait> */
    private function write(string $data, int $offset = 0): \Generator
    {
        while ($offset < strlen($data)) {
            $written = @fwrite($this->socket, substr($data, $offset, 4 * self::CHUNK));
            $offset += $written === false ? throw new HungUp() : $written;
            if ($written === 0) {
                yield Wait::Writable;
            }
        }
    }
}
