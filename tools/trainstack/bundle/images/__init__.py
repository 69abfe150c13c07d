"""Container images: finding them in objects, listing a bundle's, and moving them to a mirror."""
