<?php

declare(strict_types=1);

namespace Tenon;

use Tenon\Http\Form;
use Tenon\Http\Request;

/** What a web server would keep for the call that is running: the superglobals, and what header() has set. */
final class Globals
{
    /** Callers choose the header names, so only this many, of up to this length, are remembered. */
    private const MAX_KEYS = 256;
    private const MAX_KEY_LENGTH = 64;

    public static int $status = 200;
    /** @var list<array{string, string}> */
    public static array $headers = [];

    /** @var ?array<string, mixed> $_SERVER with no call in it */
    private static ?array $server = null;
    /** @var array<string, string> the keys in $_SERVER of the header names that have been seen */
    private static array $keys = [];
    private static bool $hasBody = false;

    /** Resets the previous call's state, and returns this call as a PSR-7 request. */
    public static function enter(Call $call): Request
    {
        self::$status = 200;
        self::$headers = $_GET = $_POST = $_FILES = [];
        $server = self::serverVariables($call);
        $_SERVER = $server + (self::$server ??= $_SERVER);
        if ($call->query !== '') {
            parse_str($call->query, $_GET);
        }
        $_REQUEST = $_GET;
        $_COOKIE = isset($call->headers['cookie']) ? self::cookies($call->headers['cookie']) : [];
        if (isset($GLOBALS['_SESSION'])) {
            $GLOBALS['_SESSION'] = [];
        }
        $form = $call->body !== '' || isset($call->headers['content-type']) ? self::enterBody($call) : null;
        return new Request($call, $server, $_GET, $_COOKIE, $form?->fields, $form?->files ?? []);
    }

    /** Frees what the call's body took up. */
    public static function leave(): void
    {
        if (self::$hasBody) {
            self::$hasBody = false;
            Uploads::clear();
            InputWrapper::provide('');
        }
    }

    private static function enterBody(Call $call): Form
    {
        self::$hasBody = true;
        $form = new Form($call->headers['content-type'] ?? '', $call->body);
        $_POST = $form->fields ?? [];
        $_REQUEST = array_replace($_GET, $_POST);
        $_FILES = $form->files === [] ? [] : Uploads::store($form->files);
        InputWrapper::provide($call->body);
        return $form;
    }

    /** @return array<string, string> */
    private static function cookies(string $header): array
    {
        $cookies = [];
        foreach (preg_split('/;\s*/', $header, flags: PREG_SPLIT_NO_EMPTY) as $pair) {
            [$name, $value] = explode('=', $pair, 2) + [1 => ''];
            $cookies[$name] ??= rawurldecode($value);
        }
        return $cookies;
    }

    /** @return array<string, mixed> */
    private static function serverVariables(Call $call): array
    {
        $now = microtime(true);
        $proxies = explode(' ', $call->headers['x-forwarded-for'] ?? '');
        $server = [
            'REQUEST_METHOD' => $call->method,
            'REQUEST_URI' => $call->target,
            'PATH_INFO' => rawurldecode($call->path),
            'QUERY_STRING' => $call->query,
            'REQUEST_TIME' => (int) $now,
            'REQUEST_TIME_FLOAT' => $now,
            'SERVER_PROTOCOL' => 'HTTP/1.1',
            'REMOTE_ADDR' => $proxies[\count($proxies) - 1],
        ];
        if (($call->headers['x-forwarded-proto'] ?? '') === 'https') {
            $server['HTTPS'] = 'on';
        }
        foreach ($call->headers as $name => $value) {
            $key = self::$keys[$name] ?? self::key((string) $name);
            if (!isset($server[$key]) || !str_contains((string) $name, '_')) { // A_B must not override A-B.
                $server[$key] = $value;
            }
        }
        unset($server['HTTP_PROXY']); // Libraries would take it for a setting.
        return $server;
    }

    /** Returns the key in $_SERVER of a header's name, and remembers it. */
    private static function key(string $name): string
    {
        $key = strtoupper(strtr($name, '-', '_'));
        $key = $name === 'content-type' || $name === 'content-length' ? $key : "HTTP_$key";
        if (\count(self::$keys) < self::MAX_KEYS && \strlen($name) <= self::MAX_KEY_LENGTH) {
            self::$keys[$name] = $key;
        }
        return $key;
    }
}
