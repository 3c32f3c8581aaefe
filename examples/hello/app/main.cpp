#include <iostream>

#include "geometry.h"

int main() { std::cout << "A 6 by 7 rectangle has an area of " << rectangle_area(6, 7) << ".\n"; }
