<?php

declare(strict_types=1);

namespace Tenon;

use Psr\Log\LoggerInterface;

/** A PSR-3 logger that writes to the function's log. Its parameters are `mixed` to fit every version of PSR-3. */
final class Logger implements LoggerInterface
{
    private const JSON = JSON_UNESCAPED_SLASHES | JSON_UNESCAPED_UNICODE | JSON_INVALID_UTF8_SUBSTITUTE
        | JSON_PARTIAL_OUTPUT_ON_ERROR;

    public function log(mixed $level, mixed $message, ?array $context = []): void
    {
        $shown = static fn (mixed $value): mixed => $value instanceof \Stringable ? (string) $value : $value;
        $details = $context ? ' ' . json_encode(array_map($shown, $context), self::JSON) : '';
        fwrite(STDOUT, strtoupper((string) $level) . ": $message$details\n");
    }

    public function emergency(mixed $message, ?array $context = []): void
    {
        $this->log('emergency', $message, $context);
    }

    public function alert(mixed $message, ?array $context = []): void
    {
        $this->log('alert', $message, $context);
    }

    public function critical(mixed $message, ?array $context = []): void
    {
        $this->log('critical', $message, $context);
    }

    public function error(mixed $message, ?array $context = []): void
    {
        $this->log('error', $message, $context);
    }

    public function warning(mixed $message, ?array $context = []): void
    {
        $this->log('warning', $message, $context);
    }

    public function notice(mixed $message, ?array $context = []): void
    {
        $this->log('notice', $message, $context);
    }

    public function info(mixed $message, ?array $context = []): void
    {
        $this->log('info', $message, $context);
    }

    public function debug(mixed $message, ?array $context = []): void
    {
        $this->log('debug', $message, $context);
    }
}
