package process

// Pause implements [executor.Local].
func (i *instance) Pause() error { return i.box.Pause() }

// Resume implements [executor.Local].
func (i *instance) Resume() error { return i.box.Resume() }

// Resident implements [executor.Local].
func (i *instance) Resident() int64 { return i.box.Memory() }

// Pending implements [executor.Local].
func (i *instance) Pending() bool { return i.control.Pending() }

// Note implements [executor.Local].
func (i *instance) Note(text string) { i.backend.Logs.Note(i.source, text) }
