<?php

declare(strict_types=1);

namespace Tenon;

use Tenon\Http\Form;
use Tenon\Http\Request;

/** What a web server would keep for the call that is running: the superglobals, and what header() has set. */
final class Globals
{
    public static int $status = 200;
    /** @var list<array{string, string}> */
    public static array $headers = [];

    /** @var ?array<string, mixed> $_SERVER with no call in it */
    private static ?array $server = null;

    /** Resets the previous call's state, and returns this call as a PSR-7 request. */
    public static function enter(Call $call): Request
    {
        [self::$status, self::$headers] = [200, []];
        $headers = $call->headerLines();
        $server = self::serverVariables($call, $headers);
        $form = new Form($headers['content-type'] ?? '', $call->body);
        $_SERVER = $server + (self::$server ??= $_SERVER);
        parse_str($call->query, $_GET);
        $_POST = $form->fields ?? [];
        $_FILES = Uploads::store($form->files);
        InputWrapper::provide($call->body);
        $_REQUEST = array_replace($_GET, $_POST);
        if (isset($GLOBALS['_SESSION'])) {
            $GLOBALS['_SESSION'] = [];
        }
        $_COOKIE = [];
        foreach (preg_split('/;\s*/', $headers['cookie'] ?? '', flags: PREG_SPLIT_NO_EMPTY) as $pair) {
            [$name, $value] = explode('=', $pair, 2) + [1 => ''];
            $_COOKIE[$name] ??= rawurldecode($value);
        }
        return new Request($call, $server, $_GET, $_COOKIE, $form->fields, $form->files);
    }

    /** Frees what the call's body took up. */
    public static function leave(): void
    {
        Uploads::clear();
        InputWrapper::provide('');
    }

    /**
     * @param array<string, string> $headers
     * @return array<string, mixed>
     */
    private static function serverVariables(Call $call, array $headers): array
    {
        $server = [
            'REQUEST_METHOD' => $call->method,
            'REQUEST_URI' => $call->target,
            'PATH_INFO' => rawurldecode($call->path),
            'QUERY_STRING' => $call->query,
            'REQUEST_TIME' => time(),
            'REQUEST_TIME_FLOAT' => microtime(true),
            'SERVER_PROTOCOL' => 'HTTP/1.1',
            'REMOTE_ADDR' => preg_replace('/.* /', '', $headers['x-forwarded-for'] ?? ''),
        ];
        if (($headers['x-forwarded-proto'] ?? '') === 'https') {
            $server['HTTPS'] = 'on';
        }
        unset($headers['proxy']); // As HTTP_PROXY, libraries would take it for a setting.
        foreach ($headers as $name => $value) {
            $key = strtoupper(strtr((string) $name, '-', '_'));
            $key = $name === 'content-type' || $name === 'content-length' ? $key : "HTTP_$key";
            if (!str_contains((string) $name, '_') || !isset($server[$key])) { // A_B must not override A-B.
                $server[$key] = $value;
            }
        }
        return $server;
    }
}
