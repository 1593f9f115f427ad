<?php

declare(strict_types=1);

namespace Tenon;

use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\StreamInterface;
use Tenon\Http\Response;
use Tenon\Http\Stream;

/** A function that is called for each request, and what it may return. */
final class UserFunction implements Handler
{
    private const CHUNK = 1 << 16;
    private const JSON = JSON_THROW_ON_ERROR | JSON_INVALID_UTF8_SUBSTITUTE | JSON_UNESCAPED_SLASHES
        | JSON_UNESCAPED_UNICODE;
    private const RESPONSE_KEYS = [
        'status', 'statusCode', 'headers', 'multiValueHeaders', 'cookies', 'body', 'isBase64Encoded',
    ];

    private readonly Logger $logger;
    private readonly bool $takesContext;

    public function __construct(private readonly \Closure $function)
    {
        $signature = new \ReflectionFunction($function);
        if ($signature->getNumberOfRequiredParameters() > 2) {
            $why = 'the function must take no arguments, ($context), or ($event, $context)';
            throw LoadError::at($why, $signature->getFileName(), $signature->getStartLine());
        }
        // Fission passes one argument, so an optional second counts only by its name.
        $second = $signature->getParameters()[1] ?? null;
        $this->takesContext = $second !== null && (!$second->isOptional() || $second->name === 'context');
        $this->logger = new Logger();
    }

    public function handle(Call $call): Reply
    {
        $response = new Response();
        $event = $call->event();
        $context = [
            'request' => Globals::enter($call),
            'response' => $response,
            'logger' => $this->logger,
            'function_name' => $event['headers']['x-fission-function-name'] ?? '',
            'namespace' => $event['headers']['x-fission-function-namespace'] ?? '',
        ];
        $arguments = $this->takesContext ? [$event, $context] : [$context + $event];
        $result = ($this->function)(...$arguments);
        return match (true) {
            $result instanceof ResponseInterface =>
                self::reply($result->getBody(), $result->getStatusCode(), Headers::pairs($result->getHeaders())),
            $response->getBody()->getSize() > 0 => self::reply($response->getBody()),
            self::describesResponse($result) => self::described($result),
            default => self::reply($result),
        };
    }

    /** Distinguishes ['status' => 201, 'body' => …] from data such as ['status' => 'ok']. */
    private static function describesResponse(mixed $result): bool
    {
        if (!is_array($result) || array_diff(array_keys($result), self::RESPONSE_KEYS)) {
            return false;
        }
        $status = $result['status'] ?? $result['statusCode'] ?? null;
        if ($status === null) {
            return isset($result['body']) && !isset($result['cookies']);
        }
        return is_int($status) && $status >= 200 && $status <= 599;
    }

    /** @param array<string, mixed> $result */
    private static function described(array $result): Reply
    {
        $body = $result['body'] ?? null;
        return self::reply(
            empty($result['isBase64Encoded']) ? $body : base64_decode((string) $body),
            $result['status'] ?? $result['statusCode'] ?? null,
            [
                ...Headers::pairs($result['headers'] ?? []),
                ...Headers::pairs($result['multiValueHeaders'] ?? []),
                ...Headers::pairs(['Set-Cookie' => $result['cookies'] ?? []]),
            ],
        );
    }

    /** @param list<array{string, string}> $headers go over those that header() has set */
    private static function reply(mixed $value, ?int $status = null, array $headers = []): Reply
    {
        $body = self::raw($value);
        if ($body instanceof \Iterator) {
            $body->valid(); // Runs a generator up to its first part, while it can still set headers or fail.
        }
        if ($headers !== []) {
            Headers::apply($headers);
        }
        if ($body === null && (Globals::$headers === [] || !preg_grep('/^content-type:/i', headers_list()))) {
            Globals::$headers[] = ['Content-Type', 'application/json'];
        }
        return new Reply($status ?? Globals::$status, Globals::$headers, $body ?? json_encode($value, self::JSON));
    }

    /** Returns the bytes of a value, or null for one that is sent as JSON. */
    private static function raw(mixed $value): string|\Iterator|null
    {
        return match (true) {
            $value === null, is_string($value), $value instanceof Stream => (string) $value,
            $value instanceof \Generator => $value,
            $value instanceof StreamInterface => self::readStream($value),
            is_resource($value) => self::readResource($value),
            default => null,
        };
    }

    /** @return \Generator<string> */
    private static function readStream(StreamInterface $stream): \Generator
    {
        if ($stream->isSeekable()) {
            $stream->rewind();
        }
        while (!$stream->eof()) {
            yield $stream->read(self::CHUNK);
        }
    }

    /**
     * @param resource $resource
     * @return \Generator<string>
     */
    private static function readResource(mixed $resource): \Generator
    {
        while (!feof($resource)) {
            $part = fread($resource, self::CHUNK);
            yield $part === false ? throw new \RuntimeException('the returned stream cannot be read') : $part;
        }
    }
}
