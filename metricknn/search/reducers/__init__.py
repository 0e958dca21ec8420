"""What is made of a stream of distances or neighbours."""
