package router

import "github.com/tenon-faas/tenon/internal/router/routing"

// These are for cli/migrate, until it imports package routing.
const AuthAnnotation, InternalPath = routing.AuthAnnotation, routing.InternalPath

// Preview is too.
var Preview = routing.Preview
