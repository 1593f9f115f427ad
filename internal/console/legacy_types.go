package console

import "github.com/tenon-faas/tenon/internal/console/api"

// These have moved to package api.
type (
	Function  = api.Function
	Summary   = api.Summary
	Revision  = api.Revision
	Schedule  = api.Schedule
	Secret    = api.Secret
	Overview  = api.Overview
	Quota     = api.Quota
	Status    = api.Status
	SignedIn  = api.SignedIn
	Key       = api.Key
	Invoked   = api.Invoked
	Allowance = api.Allowance
)

// These have moved too.
const (
	UnitCount      = api.UnitCount
	UnitBytes      = api.UnitBytes
	UnitMillicores = api.UnitMillicores
	UnitSeconds    = api.UnitSeconds
	UnitGBSeconds  = api.UnitGBSeconds
	BasePath       = api.BasePath
	LimitHeader    = api.LimitHeader
)
