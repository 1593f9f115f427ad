<?php

// What Tenon adds to PHP for a function's code.

declare(strict_types=1);

namespace Tenon;

/** Runs work after the answer to the current call has been sent. Until it is done, the instance is not paused. */
function waitUntil(callable $work): void
{
    Background::add($work);
}
