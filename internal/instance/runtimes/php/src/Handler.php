<?php

declare(strict_types=1);

namespace Tenon;

/** One of the ways in which a function may be written. */
interface Handler
{
    public function handle(Call $call): Reply;
}
