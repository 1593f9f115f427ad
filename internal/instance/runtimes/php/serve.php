<?php

// The built-in PHP runtime: takes the function from Tenon, and then serves it.
// The function's file is required here so that its variables are global, hence the prefix on ours.

declare(strict_types=1);

namespace Tenon;

require __DIR__ . '/bootstrap.php';

$tenonControl = new Control(fopen('php://fd/4', 'r+'));
try {
    $tenonLoader = new Loader(...$tenonControl->receive());
    if (!$tenonLoader->isScript) {
        $logger = new Logger();
        require_once $tenonLoader->file;
    }
    $tenonServer = new Server(fopen('php://fd/3', 'r'), $tenonLoader->handler());
} catch (\Throwable $error) {
    $tenonControl->refuse(LoadError::describe($error));
}
Shutdown::onSigterm();
$tenonControl->loaded();
Background::reportTo($tenonControl);
Background::run();
$tenonServer->run();
