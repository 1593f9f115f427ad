<?php

declare(strict_types=1);

namespace Tenon;

/** What a connection's generator yields: the state of its socket in which it can go on. */
enum Wait
{
    case Readable;
    case Writable;
}
