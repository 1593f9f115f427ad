<?php

declare(strict_types=1);

namespace Tenon\Http;

/** Clones and changes an object, as every with…() method of PSR-7 does. */
trait Immutable
{
    private function with(string $property, mixed $value): static
    {
        $copy = clone $this;
        $copy->$property = $value;
        return $copy;
    }
}
