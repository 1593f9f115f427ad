<?php

// Makes every process of the runtime behave alike, whatever php.ini says.

declare(strict_types=1);

namespace Tenon;

ini_set('display_errors', 'stderr');
ini_set('log_errors', '0');
ini_set('error_log', '');
ini_set('memory_limit', '-1'); // The instance has a limit of its own.
ini_set('zend.exception_ignore_args', '1');
error_reporting(E_ALL & ~E_DEPRECATED);

// PHP itself ignores TZ.
$tenonZone = ltrim((string) getenv('TZ'), ':');
if ($tenonZone !== '' && !@date_default_timezone_set($tenonZone)) {
    error_log("PHP does not know the time zone \"$tenonZone\"; set TZ to a name such as Asia/Tokyo");
}
unset($tenonZone);

require __DIR__ . '/functions.php';
require __DIR__ . '/api.php';

spl_autoload_register(static function (string $class): void {
    $file = __DIR__ . '/src/' . strtr(substr($class, strlen('Tenon\\')), '\\', '/') . '.php';
    if (str_starts_with($class, 'Tenon\\') && is_file($file)) {
        require $file;
    }
});

// Composer's loader goes before this one, so a package's own PSR interfaces win. Without
// them, empty ones satisfy a handler's type declarations.
spl_autoload_register(static function (string $class): void {
    $declaration = [
        'Psr\Http\Message\MessageInterface' => 'MessageInterface',
        'Psr\Http\Message\RequestInterface' => 'RequestInterface extends MessageInterface',
        'Psr\Http\Message\ResponseInterface' => 'ResponseInterface extends MessageInterface',
        'Psr\Http\Message\ServerRequestInterface' => 'ServerRequestInterface extends RequestInterface',
        'Psr\Http\Message\StreamInterface' => 'StreamInterface',
        'Psr\Http\Message\UploadedFileInterface' => 'UploadedFileInterface',
        'Psr\Http\Message\UriInterface' => 'UriInterface',
        'Psr\Log\LoggerInterface' => 'LoggerInterface',
    ][$class] ?? null;
    if ($declaration !== null) {
        eval(sprintf('namespace %s; interface %s {}', substr($class, 0, strrpos($class, '\\')), $declaration));
    }
});
