#include "geometry.h"

int main(void) { return rectangle_area(2, 3) == 6 ? 0 : 1; }
