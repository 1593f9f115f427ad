<?php

declare(strict_types=1);

namespace Tenon;

/**
 * Serves every connection from one process. Handlers run one at a time, but
 * a caller that sends or reads slowly holds up nobody.
 */
final class Server
{
    /** stream_select() takes descriptors below 1024, and the function needs some too. */
    private const MAX_CONNECTIONS = 768;
    /**
     * A signal that arrives just before stream_select() starts to wait is handled only when that returns. Tenon sends
     * SIGTERM just as it closes the connections, so the first wait after any activity has this limit.
     */
    private const FIRST_WAIT_MICROSECONDS = 300_000;
    private const EINTR = 4;

    /** @var array<int, resource> */
    private array $sockets = [];
    /** @var array<int, \Generator<Wait>> */
    private array $tasks = [];
    /** @var array<int, string> the id of the call that a connection has begun to answer */
    private array $calls = [];

    /** @param resource $listener */
    public function __construct(private readonly mixed $listener, private readonly Handler $handler)
    {
    }

    public function run(): never
    {
        $idle = false;
        while (true) {
            $readers = $this->full() ? [] : [-1 => $this->listener];
            $writers = [];
            foreach ($this->tasks as $id => $task) {
                if ($task->current() === Wait::Readable) {
                    $readers[$id] = $this->sockets[$id];
                } else {
                    $writers[$id] = $this->sockets[$id];
                }
            }
            $ready = $this->select($readers, $writers, $idle);
            $idle = $ready === 0;
            if ($idle) {
                Output::enter('');
            }
            if (!$ready) {
                continue;
            }
            foreach (array_keys($readers + $writers) as $id) {
                $id === -1 ? $this->accept() : $this->resume($id);
            }
        }
    }

    /**
     * @param array<int, resource> $readers
     * @param array<int, resource> $writers
     * @return int|false how many sockets are ready, or false after a signal
     */
    private function select(array &$readers, array &$writers, bool $idle): int|false
    {
        set_error_handler(self::ignoreInterruption(...));
        $ready = $idle
            ? stream_select($readers, $writers, $none, null)
            : stream_select($readers, $writers, $none, 0, self::FIRST_WAIT_MICROSECONDS);
        restore_error_handler();
        return $ready;
    }

    /** Stands in for the function's own error handler during a wait. Signal handlers run then too. */
    private static function ignoreInterruption(int $level, string $message): bool
    {
        if (!str_starts_with($message, 'stream_select()')) {
            return false;
        }
        if (!str_contains($message, 'Unable to select [' . self::EINTR . ']')) {
            throw new \RuntimeException('cannot wait for calls; the function may have too many files open');
        }
        return true;
    }

    private function full(): bool
    {
        return count($this->tasks) >= self::MAX_CONNECTIONS;
    }

    private function accept(): void
    {
        $socket = @stream_socket_accept($this->listener, 0);
        if ($socket !== false) {
            $this->sockets[(int) $socket] = $socket;
            $this->tasks[(int) $socket] = $this->serve((int) $socket, new Connection($socket));
        }
    }

    private function resume(int $id): void
    {
        Background::$connection = $id;
        if (isset($this->calls[$id])) {
            Output::enter($this->calls[$id]);
        }
        $this->tasks[$id]->next();
        if (!$this->tasks[$id]->valid()) {
            fclose($this->sockets[$id]);
            unset($this->tasks[$id], $this->sockets[$id]);
            $this->endCall($id);
        }
    }

    private function endCall(int $id): void
    {
        Background::run();
        Output::end($this->calls[$id] ?? '');
        unset($this->calls[$id]);
    }

    /** @return \Generator<Wait> */
    private function serve(int $id, Connection $connection): \Generator
    {
        try {
            do {
                yield Wait::Readable;
                $call = yield from $connection->receive();
                $this->calls[$id] = $call->headers['x-fission-request-id'] ?? '';
                Output::enter($this->calls[$id]);
                $last = $this->full(); // Closing this connection lets a waiting one in.
                yield from $connection->send($this->answer($call), $call->method !== 'HEAD', $last);
                unset($call);
                $this->endCall($id);
            } while (!$last);
        } catch (HungUp) {
            return;
        } catch (\Throwable $error) { // The body has begun, so only closing can signal the error.
            error_log(LoadError::describe($error));
        }
    }

    private function answer(Call $call): Reply
    {
        try {
            return $this->handler->handle($call);
        } catch (\Throwable $error) {
            error_log(LoadError::describe($error));
            return Reply::failure();
        } finally {
            Globals::leave();
        }
    }
}
