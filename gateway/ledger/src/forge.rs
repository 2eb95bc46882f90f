//! What the mirror keeps of the forge.
