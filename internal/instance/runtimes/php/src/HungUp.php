<?php

declare(strict_types=1);

namespace Tenon;

/** Tenon has closed the connection. */
final class HungUp extends \Exception
{
}
