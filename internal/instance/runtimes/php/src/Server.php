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
    /** A signal that arrives just before stream_select() starts to wait is handled only when that returns. */
    private const WAIT_SECONDS = 2;

    /** @var array<int, resource> */
    private array $sockets = [];
    /** @var array<int, \Generator<Wait>> */
    private array $tasks = [];

    /** @param resource $listener */
    public function __construct(private readonly mixed $listener, private readonly Handler $handler)
    {
    }

    /** Calls the function's own handler, and then its shutdown functions. Without pcntl, PHP just ends. */
    public static function exitOnSigterm(): void
    {
        if (!function_exists('pcntl_signal')) {
            return;
        }
        $own = pcntl_signal_get_handler(SIGTERM);
        pcntl_async_signals(true);
        pcntl_signal(SIGTERM, static function (int $signal, mixed $info) use ($own): never {
            if (is_callable($own)) {
                $own($signal, $info);
            }
            exit(0);
        });
    }

    public function run(): never
    {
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
            if (@stream_select($readers, $writers, $none, self::WAIT_SECONDS) === false) {
                if (!str_contains(error_get_last()['message'] ?? '', 'Interrupted')) {
                    throw new \RuntimeException('cannot wait for calls; the function may have too many files open');
                }
                continue;
            }
            foreach (array_keys($readers + $writers) as $id) {
                $id === -1 ? $this->accept() : $this->resume($id);
            }
        }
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
            $this->tasks[(int) $socket] = $this->serve(new Connection($socket));
        }
    }

    private function resume(int $id): void
    {
        $this->tasks[$id]->next();
        if (!$this->tasks[$id]->valid()) {
            fclose($this->sockets[$id]);
            unset($this->tasks[$id], $this->sockets[$id]);
        }
    }

    /** @return \Generator<Wait> */
    private function serve(Connection $connection): \Generator
    {
        try {
            do {
                yield Wait::Readable;
                $call = yield from $connection->receive();
                $last = $this->full(); // Closing this connection lets a waiting one in.
                yield from $connection->send($this->answer($call), $call->method !== 'HEAD', $last);
                unset($call);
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
