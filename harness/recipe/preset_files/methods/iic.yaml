like: uno
