-- A copy of what was said in a settled task, if that is little, so that reading the task takes none of its events.
ALTER TABLE tasks ADD COLUMN summary TEXT;
