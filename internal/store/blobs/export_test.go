package blobs

// SetMinUnused lets a test reach the bound on unused archives with small ones. It must be called before any upload.
func (k *Keeper) SetMinUnused(bytes int64) { k.minUnused = bytes }
