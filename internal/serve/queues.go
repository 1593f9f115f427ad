package serve

func (*server) wireQueues(*roles) {}
