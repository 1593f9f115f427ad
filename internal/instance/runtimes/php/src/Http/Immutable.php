<?php

declare(strict_types=1);

namespace Tenon\Http;

/** The step that every with…() method of PSR-7 takes. */
trait Immutable
{
    private function with(string $property, mixed $value): static
    {
        $copy = clone $this;
        $copy->$property = $value;
        return $copy;
    }
}
