<?php

declare(strict_types=1);

namespace Tenon;

/**
 * A file that runs for each request, and prints its answer.
 *
 * PHP cannot declare a name twice or come back from exit, so a script that is not
 * repeatable gets a new process each time. That reads its Call from standard input,
 * and writes its Reply to descriptor 3, after a line with the length and whether it has work left.
 */
final class Script implements Handler
{
    /** The settings that Tenon gives PHP on its command line. */
    private const INHERITED = [
        'disable_functions', 'max_input_vars',
        'opcache.enable_cli', 'opcache.file_cache', 'opcache.file_cache_only', 'opcache.file_update_protection',
    ];

    public function __construct(private readonly string $file, private readonly bool $repeatable)
    {
    }

    public function handle(Call $call): Reply
    {
        return $this->repeatable ? $this->runHere($call) : $this->runApart($call);
    }

    /**
     * Starts the call in a script's own process, and sends the reply when that ends.
     *
     * @return array{request: Http\Request, logger: Logger}
     */
    public static function begin(): array
    {
        $request = Globals::enter(unserialize(stream_get_contents(STDIN), ['allowed_classes' => [Call::class]]));
        $finish = static function (): void {
            $failed = (error_get_last()['type'] ?? 0) & Control::FATAL;
            $output = self::output(0);
            Globals::leave();
            $reply = serialize($failed ? Reply::failure() : new Reply(Globals::$status, Globals::$headers, $output));
            file_put_contents('php://fd/3', [strlen($reply), ' ', (int) Background::pending(), "\n", $reply]);
            Background::run();
        };
        // A function registered during shutdown runs after those of the script.
        register_shutdown_function('register_shutdown_function', $finish);
        ob_start();
        return ['request' => $request, 'logger' => new Logger()];
    }

    private function runHere(Call $call): Reply
    {
        $run = static function (Http\Request $request, Logger $logger): void {
            require func_get_arg(2);
        };
        $level = ob_get_level();
        ob_start();
        try {
            $run(Globals::enter($call), new Logger(), $this->file);
        } finally {
            $output = self::output($level);
        }
        return new Reply(Globals::$status, Globals::$headers, $output);
    }

    private function runApart(Call $call): Reply
    {
        $command = [PHP_BINARY];
        foreach (self::INHERITED as $setting) {
            if ((string) ini_get($setting) !== '') {
                array_push($command, '-d', "$setting=" . ini_get($setting));
            }
        }
        array_push($command, dirname(__DIR__) . '/script.php', $this->file);
        $process = proc_open($command, [0 => ['pipe', 'r'], 3 => ['pipe', 'w']], $pipes)
            ?: throw new \RuntimeException('no process could be started for the script');
        fwrite($pipes[0], serialize($call));
        fclose($pipes[0]);
        // Read by length, since a process that the script leaves behind may hold the pipe open.
        [$length, $pending] = sscanf(fgets($pipes[3]) ?: '0 0', '%d %d');
        if ($length === 0) {
            throw new \RuntimeException('the script ended with status ' . proc_close($process) . ' and no answer');
        }
        $reply = stream_get_contents($pipes[3], $length);
        if ($pending) {
            waitUntil(static fn (): int => proc_close($process));
        } else {
            proc_close($process);
        }
        return unserialize($reply, ['allowed_classes' => [Reply::class]]);
    }

    /** Ends the output buffers above a level, and returns what was printed. */
    private static function output(int $level): string
    {
        for ($open = ob_get_level(); $open > $level + 1; $open--) {
            ob_end_flush();
        }
        return ob_get_level() > $level ? (string) ob_get_clean() : '';
    }
}
