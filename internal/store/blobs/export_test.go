package blobs

// SetMinUnused lets a test reach the bound on unused archives with small ones. It must be called before any upload.
func (k *Store) SetMinUnused(bytes int64) { k.minUnused = bytes }
