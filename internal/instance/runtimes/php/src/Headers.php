<?php

declare(strict_types=1);

namespace Tenon;

/** The ways in which a function may give the headers of its answer. */
final class Headers
{
    /**
     * Takes `name => value`, `name => [values]`, `[name, value]` and `'name: value'`.
     *
     * @param iterable<mixed, mixed> $headers
     * @return list<array{string, string}>
     */
    public static function pairs(iterable $headers): array
    {
        $pairs = [];
        foreach ($headers as $name => $values) {
            if (is_int($name) && is_string($values) && str_contains($values, ':')) {
                [$name, $values] = array_map('trim', explode(':', $values, 2));
            } elseif (is_int($name) && is_array($values) && count($values) === 2) {
                [$name, $values] = array_values($values);
            }
            foreach (is_array($values) ? $values : [$values] as $value) {
                $pairs[] = [(string) $name, (string) $value];
            }
        }
        return $pairs;
    }

    /**
     * Puts headers in place of those that header() has set under their names. Cookies add up instead.
     *
     * @param list<array{string, string}> $pairs
     */
    public static function apply(array $pairs): void
    {
        foreach ($pairs as [$name]) {
            if (strcasecmp($name, 'Set-Cookie') !== 0) {
                header_remove($name);
            }
        }
        array_push(Globals::$headers, ...$pairs);
    }
}
