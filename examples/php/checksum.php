<?php

declare(strict_types=1);

/**
 * Answers with the size and SHA-256 of whatever is posted.
 *
 * @param array<string, mixed> $event
 * @param array<string, mixed> $context
 * @return array<string, mixed>
 */
function handler(array $event, array $context): array
{
    if ($event['body'] === '') {
        return ['status' => 400, 'body' => "Post some data.\n"];
    }
    $context['logger']->info('hashing', ['bytes' => strlen($event['body'])]);
    return ['bytes' => strlen($event['body']), 'sha256' => hash('sha256', $event['body'])];
}
