<?php

declare(strict_types=1);

namespace Tenon\Http;

use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Message\UriInterface;
use Tenon\Call;

/** A call, as a PSR-7 server request. Its headers and its URI are made when they are first asked for. */
final class Request implements ServerRequestInterface
{
    use Message;

    private string $method;
    private string $target;
    private ?UriInterface $uri = null;
    /** @var array<string, mixed> */
    private array $attributes = [];

    /**
     * @param array<string, mixed> $server
     * @param array<string, mixed> $query
     * @param array<string, string> $cookies
     * @param array<string, mixed> $files
     */
    public function __construct(
        private readonly Call $call,
        private array $server,
        private array $query,
        private array $cookies,
        private array|object|null $parsed,
        private array $files,
    ) {
        $this->method = $call->method;
        $this->target = $call->target;
        $this->body = new Stream($call->body);
    }

    public function getMethod(): string
    {
        return $this->method;
    }

    public function withMethod(mixed $method): static
    {
        return $this->with('method', $method);
    }

    public function getRequestTarget(): string
    {
        return $this->target;
    }

    public function withRequestTarget(mixed $requestTarget): static
    {
        return $this->with('target', $requestTarget);
    }

    public function getUri(): UriInterface
    {
        $headers = $this->call->headers;
        return $this->uri ??= (new Uri($headers['host'] ?? '', $this->call->path, $this->call->query))
            ->withScheme(($headers['x-forwarded-proto'] ?? '') === 'https' ? 'https' : 'http');
    }

    public function withUri(UriInterface $uri, mixed $preserveHost = false): static
    {
        $copy = $this->with('uri', $uri);
        if ($uri->getHost() === '' || ($preserveHost && $this->hasHeader('Host'))) {
            return $copy;
        }
        return $copy->withHeader('Host', rtrim("{$uri->getHost()}:{$uri->getPort()}", ':'));
    }

    /** @return array<string, mixed> */
    public function getServerParams(): array
    {
        return $this->server;
    }

    /** @return array<string, mixed> */
    public function getCookieParams(): array
    {
        return $this->cookies;
    }

    public function withCookieParams(array $cookies): static
    {
        return $this->with('cookies', $cookies);
    }

    /** @return array<string, mixed> */
    public function getQueryParams(): array
    {
        return $this->query;
    }

    public function withQueryParams(array $query): static
    {
        return $this->with('query', $query);
    }

    /** @return array<string, mixed> */
    public function getUploadedFiles(): array
    {
        return $this->files;
    }

    public function withUploadedFiles(array $uploadedFiles): static
    {
        return $this->with('files', $uploadedFiles);
    }

    public function getParsedBody(): array|object|null
    {
        return $this->parsed;
    }

    public function withParsedBody(mixed $data): static
    {
        return $this->with('parsed', $data);
    }

    /** @return array<string, mixed> */
    public function getAttributes(): array
    {
        return $this->attributes;
    }

    public function getAttribute(mixed $name, mixed $default = null): mixed
    {
        return array_key_exists($name, $this->attributes) ? $this->attributes[$name] : $default;
    }

    public function withAttribute(mixed $name, mixed $value): static
    {
        return $this->with('attributes', array_replace($this->attributes, [$name => $value]));
    }

    public function withoutAttribute(mixed $name): static
    {
        return $this->with('attributes', array_diff_key($this->attributes, [$name => true]));
    }

    /** @return array<string, array{string, list<string>}> */
    private function headers(): array
    {
        return $this->headers ??= $this->call->headerLists();
    }
}
