<?php

declare(strict_types=1);

namespace Tenon;

/** The work that a function has registered with waitUntil(). Tenon does not pause an instance while any is pending. */
final class Background
{
    /** The connection that is being served. New work belongs to its call. */
    public static int $connection = 0;

    /** @var array<int, non-empty-array<int, callable>> by connection; an entry stays until its work is done */
    private static array $work = [];
    private static ?Control $control = null;
    private static bool $exiting = false;

    public static function add(callable $work): void
    {
        if (self::$work === []) {
            self::$control?->report(true);
        }
        self::$work[self::$connection][] = $work;
    }

    public static function pending(): bool
    {
        return self::$work !== [];
    }

    /** Tells Tenon of each change from now on, and at once if work is pending. */
    public static function reportTo(Control $control): void
    {
        self::$control = $control;
        if (self::$work !== []) {
            $control->report(true);
        }
    }

    /** Runs the current connection's work in order, and any that it adds. */
    public static function run(): void
    {
        if (!isset(self::$work[self::$connection])) {
            return;
        }
        for ($next = 0; isset(self::$work[self::$connection][$next]); $next++) {
            try {
                self::$work[self::$connection][$next]();
            } catch (\Throwable $error) {
                error_log(LoadError::describe($error));
            }
            unset(self::$work[self::$connection][$next]);
        }
        unset(self::$work[self::$connection]);
        if (self::$work !== []) {
            return;
        }
        self::$control?->report(false);
        if (self::$exiting) {
            exit(0);
        }
    }

    /** Exits now, or else as soon as no work is pending. */
    public static function exitWhenDone(): void
    {
        self::$exiting = true;
        if (self::$work === []) {
            exit(0);
        }
    }
}
