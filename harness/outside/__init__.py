"""Working with other people's training code: the split that it needs, and scoring what it gives back."""
