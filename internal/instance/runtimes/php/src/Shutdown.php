<?php

declare(strict_types=1);

namespace Tenon;

/** What the runtime does at SIGTERM. */
final class Shutdown
{
    /** Tenon kills the instance 5 s after SIGTERM. The end of that time is left for the shutdown functions. */
    private const SETTLE_SECONDS = 4;

    /** Runs the function's own handler, its pending work, and its shutdown functions. Without pcntl, PHP just ends. */
    public static function onSigterm(): void
    {
        if (!function_exists('pcntl_signal')) {
            return;
        }
        $own = pcntl_signal_get_handler(SIGTERM);
        pcntl_async_signals(true);
        pcntl_signal(SIGTERM, static function (int $signal, mixed $info) use ($own): void {
            if (!Background::pending()) {
                Output::enter('');
            }
            if (is_callable($own)) {
                $own($signal, $info);
            }
            pcntl_signal(SIGALRM, static fn () => exit(0), restart_syscalls: false);
            pcntl_alarm(self::SETTLE_SECONDS);
            Background::exitWhenDone();
        });
    }
}
