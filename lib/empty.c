// For a library that has only a name. ISO C wants one declaration.
typedef int nothing;
