<?php

declare(strict_types=1);

namespace Tenon\Http;

/** The fields and files of a body that an HTML form sent. Parts that do not parse are left out. */
final class Form
{
    /** @var ?array<string, mixed> null for a body of another type */
    public ?array $fields = null;
    /** @var array<string, mixed> */
    public array $files = [];

    public function __construct(string $type, string $body)
    {
        if (stripos($type, 'application/x-www-form-urlencoded') === 0) {
            // `curl -d` gives any data this type, so too many fields are no cause for a warning.
            @parse_str($body, $this->fields);
        } elseif (preg_match('~^multipart/form-data\b.*\bboundary=(?|"([^"]+)"|([^;\s]+))~i', $type, $match)) {
            $this->readParts($body, "--$match[1]");
        }
    }

    private function readParts(string $body, string $boundary): void
    {
        $fields = $files = [];
        $left = (int) ini_get('max_input_vars');
        for ($start = strpos($body, $boundary); $start !== false && $left-- > 0; $start = $end) {
            $start += strlen($boundary);
            $end = strpos($body, "\r\n$boundary", $start);
            $split = strpos($body, "\r\n\r\n", $start);
            if ($end === false || $split === false || $split + 4 > $end) {
                continue;
            }
            $head = substr($body, $start, $split - $start);
            $content = substr($body, $split + 4, $end - $split - 4);
            [$name, $file] = [self::parameter($head, 'name'), self::parameter($head, 'filename')];
            if ($name !== null && $file !== null) {
                $type = preg_match('/^content-type:\s*([^\r]+)/im', $head, $match) ? $match[1] : null;
                $files[] = [$name, new UploadedFile(new Stream($content), $file, $type)];
            } elseif ($name !== null) {
                $fields[] = [$name, $content];
            }
        }
        [$this->fields, $this->files] = [self::nest($fields), self::nest($files)];
    }

    private static function parameter(string $head, string $name): ?string
    {
        $pattern = '/^content-disposition:[^\r]*?;\s*' . $name . '=(?|"((?:\\\\"|[^"])*)"|([^;\s]*))/im';
        return preg_match($pattern, $head, $match) ? str_replace('\"', '"', $match[1]) : null;
    }

    /**
     * Arranges values by names such as a[b][], as PHP does for a query.
     *
     * @param list<array{string, mixed}> $pairs
     * @return array<string, mixed>
     */
    private static function nest(array $pairs): array
    {
        $query = '';
        foreach ($pairs as $i => [$name]) {
            $query .= urlencode($name) . "=$i&";
        }
        @parse_str($query, $nested); // It warns of names that are nested too deeply.
        array_walk_recursive($nested, static function (mixed &$value) use ($pairs): void {
            $value = $pairs[$value][1];
        });
        return $nested;
    }
}
