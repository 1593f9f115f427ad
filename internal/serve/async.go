package serve

import "github.com/tenon-faas/tenon/internal/router"

type asyncParts struct{ async router.Async }

func (*server) wireAsync(*roles) {}

func (*server) wireDelivery(*roles) {}
