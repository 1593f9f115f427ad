<?php

declare(strict_types=1);

namespace Tenon;

/** HTTP/1.1 on one socket. Its generators yield a Wait where it would block. */
final class Connection
{
    /** The most that is read or written at once: about what a socket holds. */
    private const CHUNK = 1 << 18;
    /** Enough for most heads, and below 3 KiB, up to which PHP allocates fastest. */
    private const SMALL_CHUNK = 3000;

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
        if ($this->buffer === '') {
            $this->read();
        }
        $call = new Call($this->take("\r\n\r\n") ?? yield from $this->until("\r\n\r\n"));
        if (isset($call->headers['transfer-encoding'])) {
            while ($size = intval(yield from $this->until("\r\n"), 16)) {
                yield from $this->append($call, $size);
                yield from $this->until("\r\n");
            }
            do {
                $trailer = yield from $this->until("\r\n");
            } while ($trailer !== '');
        } elseif (isset($call->headers['content-length'])) {
            yield from $this->append($call, (int) $call->headers['content-length']);
        }
        return $call;
    }

    /** @return \Generator<Wait> */
    public function send(Reply $reply, bool $withBody, bool $last): \Generator
    {
        $head = $reply->head($last);
        $body = $withBody && $reply->hasBody() ? $reply->body : '';
        if (\is_string($body) && \strlen($body) <= self::CHUNK) {
            yield from $this->write($head . $body);
            return;
        }
        yield from $this->write($head);
        if (\is_string($body)) {
            yield from $this->write($body);
            return;
        }
        for (; $body->valid(); $body->next()) {
            $part = (string) $body->current();
            yield from $this->write($part === '' ? '' : dechex(\strlen($part)) . "\r\n$part\r\n");
            yield Wait::Writable; // Other calls can run between the parts.
        }
        yield from $this->write("0\r\n\r\n");
    }

    /** @return \Generator<int, Wait, null, string> */
    private function until(string $end): \Generator
    {
        while (($text = $this->take($end)) === null) {
            if (!$this->read()) {
                yield Wait::Readable;
            }
        }
        return $text;
    }

    /** Takes the text before $end out of the buffer, if $end is there. */
    private function take(string $end): ?string
    {
        $parts = explode($end, $this->buffer, 2);
        if (!isset($parts[1])) {
            return null;
        }
        $this->buffer = $parts[1];
        return $parts[0];
    }

    /** @return \Generator<Wait> */
    private function append(Call $call, int $size): \Generator
    {
        while ($size > \strlen($this->buffer)) {
            $size -= \strlen($this->buffer);
            $call->body .= $this->buffer;
            $this->buffer = '';
            while (!$this->read(self::CHUNK)) {
                yield Wait::Readable;
            }
        }
        $call->body .= substr($this->buffer, 0, $size);
        $this->buffer = substr($this->buffer, $size);
    }

    /** Adds to the buffer what has arrived, and reports whether there was any. */
    private function read(int $most = self::SMALL_CHUNK): bool
    {
        $data = @fread($this->socket, $most);
        if ($data === false || ($data === '' && feof($this->socket))) {
            throw new HungUp();
        }
        $this->buffer .= $data;
        return $data !== '';
    }

    /** @return \Generator<Wait> */
    private function write(string $data): \Generator
    {
        for ($offset = 0; $offset < \strlen($data); $offset += $written) {
            $part = substr($data, $offset, self::CHUNK);
            $written = @fwrite($this->socket, $part);
            if ($written === false) {
                throw new HungUp();
            }
            if ($written < \strlen($part)) {
                yield Wait::Writable;
            }
        }
    }
}
