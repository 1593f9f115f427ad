package serve

func (*server) wirePods(*roles) {}
