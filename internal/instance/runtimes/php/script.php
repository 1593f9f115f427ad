<?php

// Runs the script that its argument names, for one call. See Script.

declare(strict_types=1);

namespace Tenon;

require __DIR__ . '/bootstrap.php';

Loader::dependencies();
['request' => $request, 'logger' => $logger] = Script::begin();

// Required here, so that the script's variables are global.
require $argv[1];
