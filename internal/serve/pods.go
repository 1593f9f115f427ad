package serve

// wirePods has the API show each instance as a Pod.
func (s *server) wirePods(r *roles) { r.backend.Pods = s.api.ShowPods(r.backend.PodLog) }
